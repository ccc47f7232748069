// Package eval groups what turns Harbor's output into a verdict: evidence, identity, comparison, the gate and their rendering.
//
// Beside the base, it may import harbor, results and run. It starts no program.
package eval
