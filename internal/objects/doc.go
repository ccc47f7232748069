// Package objects is the small interface that every store implements: named objects that are written once.
//
// An object appears whole or not at all, and is never replaced. A store that does not exist reads as empty,
// and only [Store.ProvePrivate] creates one. Folders are only parts of keys: none is ever empty.
// A remote store retries by itself, so an error from it is final. Every store passes objectstest.Run.
//
// Beside the base, it may import remote and run.
package objects
