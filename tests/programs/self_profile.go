// Writes its own CPU and heap profiles.
package main

import (
	"os"
	"runtime"
	"runtime/pprof"
	"syscall"
)

var sum int
var kept [][]byte

func step(i int) {
	sum += i * i
}

//go:noinline
func compute() {
	for i := 0; i < 5000000; i++ {
		step(i)
	}
}

//go:noinline
func hoard() {
	for i := 0; i < 64; i++ {
		kept = append(kept, make([]byte, 1<<20))
	}
}

func main() {
	cpu, _ := os.Create("cpu.pb.gz")
	pprof.StartCPUProfile(cpu)
	var usage syscall.Rusage
	for usage.Utime.Nano() < 3e8 {
		compute()
		syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	}
	pprof.StopCPUProfile()

	hoard()
	runtime.GC()
	heap, _ := os.Create("heap.pb.gz")
	pprof.WriteHeapProfile(heap)
}
