// Package chain tests hf-bundle, hf-verify and hf-extract as processes: beside the stock tools,
// at a terminal, under signals, and short of disk space and descriptors.
package chain
