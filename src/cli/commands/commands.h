/* Each command takes the arguments from its own name on, and returns the exit status. */
#pragma once

#include <stdbool.h>

int annotate_main(int argc, char **argv);
int diff_main(int argc, char **argv);
int doctor_main(int argc, char **argv);
int export_main(int argc, char **argv);
int fleet_task_main(int argc, char **argv);
int flame_main(int argc, char **argv);
int latency_main(int argc, char **argv);
int list_main(int argc, char **argv);
int profgen_main(int argc, char **argv);
int record_main(int argc, char **argv);
int repair_main(int argc, char **argv);
int report_main(int argc, char **argv);
int script_main(int argc, char **argv);
int stat_main(int argc, char **argv);
int top_main(int argc, char **argv);

/* record_main(), which also gives the path of the recording for the caller to free, or NULL if we failed. */
int record_run(int argc, char **argv, char **written_path);
