// Spends its time in churn, and in step, which is inlined there.
package main

var sink uint64

func step(value uint64) uint64 {
	return (value ^ value>>7) * 0x9e3779b97f4a7c15 / 3
}

//go:noinline
func churn() {
	for i := uint64(0); i < 1000000; i++ {
		sink = step(sink + i)
	}
}

func main() {
	for round := 0; round < 60; round++ {
		churn()
	}
}
