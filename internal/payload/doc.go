// Package payload groups the engine under pkg/bundle: the tree walk, tar headers, zstd frames, packing, unpacking and the build cache.
//
// It may import only the base: pkg/fault, pkg/canonical, pkg/source, sys and text.
package payload
