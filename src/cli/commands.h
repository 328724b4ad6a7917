/* Each command takes the arguments from its own name on, and returns the exit status. */
#pragma once

int doctor_main(int argc, char **argv);
int export_main(int argc, char **argv);
int list_main(int argc, char **argv);
int profgen_main(int argc, char **argv);
int record_main(int argc, char **argv);
int repair_main(int argc, char **argv);
int report_main(int argc, char **argv);
int script_main(int argc, char **argv);
int top_main(int argc, char **argv);
