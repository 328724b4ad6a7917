// Go calls C, which calls Go.
package main

/*
#include <time.h>

extern void calledBack(void);

static __attribute__((noinline)) void spin_in_c(void)
{
	for (volatile int i = 0; i < 200000; i++)
		;
}

// Its two variables take the frame pointer's register, as in most C.
static __attribute__((noinline)) void work_in_c(int milliseconds)
{
	for (clock_t end = milliseconds * (CLOCKS_PER_SEC / 1000), rounds = 0; clock() < end || rounds < 2; rounds++) {
		spin_in_c();
		calledBack();
	}
}
*/
import "C"

var sink int

//export calledBack
func calledBack() {
	spinInGo()
}

//go:noinline
func spinInGo() {
	for i := 0; i < 200000; i++ {
		sink += i
	}
}

//go:noinline
func callC() {
	C.work_in_c(600)
}

func main() {
	callC()
}
