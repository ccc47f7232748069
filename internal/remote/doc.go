// Package remote groups the network clients: the Hub, Xet, anonymous Git and SSH, and the retries that they share.
//
// It may import only the base: pkg/fault, pkg/canonical, pkg/source, sys and text.
package remote
