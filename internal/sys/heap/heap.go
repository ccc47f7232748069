// Package heap tunes the garbage collector for commands that build a large listing, use it to the end, and exit.
package heap

import (
	"os"
	"runtime"
	"runtime/debug"
)

const (
	// firstCollectionBytes holds the listing of about 100,000 entries.
	firstCollectionBytes = 64 << 20
	// minHeapBytes is where the runtime first collects, at a GC percentage of 100.
	minHeapBytes = 4 << 20
)

// DelayFirstCollection skips the early collections of a growing heap, which would free little. It leaves a GOGC of the user's alone.
func DelayFirstCollection() {
	if os.Getenv("GOGC") == "" {
		usual := debug.SetGCPercent(100 * firstCollectionBytes / minHeapBytes)
		runtime.AddCleanup(new(*byte), func(percent int) { debug.SetGCPercent(percent) }, usual) // runs after that collection
	}
}
