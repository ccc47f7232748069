// Package text groups pure parsers, matchers and formatters. None of them does I/O.
//
// It may import only the base: pkg/fault, pkg/canonical, pkg/source and sys.
package text
