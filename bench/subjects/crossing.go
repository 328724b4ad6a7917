// Go calls C, which calls Go, for three seconds of CPU time. Each of the three does some of the work.
package main

/*
#include <time.h>

extern void calledBack(void);

static __attribute__((noinline)) void spin_in_c(void)
{
	for (volatile int i = 0; i < 200000; i++)
		;
}

// The loop needs two saved registers, and so takes the frame pointer's, as most C does.
static __attribute__((noinline)) int work_in_c(int rounds)
{
	for (int i = 0; i < rounds; i++) {
		spin_in_c();
		calledBack();
	}
	return clock() < 3 * CLOCKS_PER_SEC;
}
*/
import "C"

var sink int

//go:noinline
func spinInGo() {
	for i := 0; i < 200000; i++ {
		sink += i
	}
}

//export calledBack
func calledBack() {
	spinInGo()
}

func main() {
	for C.work_in_c(1) != 0 {
		spinInGo()
	}
}
