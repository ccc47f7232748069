// Package architecture holds the import rules, as a test.
package architecture
