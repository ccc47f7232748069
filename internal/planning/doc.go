// Package planning groups what surrounds the pure pkg/plan: Harbor's flags as a manifest, the report, and the input package on disk.
//
// Beside the base, it may import harbor, run, pkg/bundle and pkg/plan.
package planning
