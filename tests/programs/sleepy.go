// 8 goroutines each call descend 201 times over, on stacks that grow and move meanwhile.
package main

import (
	"fmt"
	"sync"
	"time"
)

//go:noinline
func descend(depth int) int {
	var ballast [64]int
	ballast[depth%64] = depth
	if depth == 0 {
		time.Sleep(20 * time.Millisecond)
		return 0
	}
	return descend(depth-1) + ballast[(depth+1)%64]
}

func main() {
	var group sync.WaitGroup
	for i := 0; i < 8; i++ {
		group.Add(1)
		go func() {
			defer group.Done()
			descend(200)
		}()
	}
	group.Wait()
	fmt.Println("done")
}
