package strictyaml

import (
	"fmt"
	"iter"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Field is a place in a document, whether or not the file has a value there.
type Field struct {
	doc    *Document
	parent *Field
	node   *node // nil if absent
	line   int   // its own, or that of the nearest field around it
	key    string
	item   bool // key is an index
}

type place struct {
	container *node
	key       string
}

// Root returns the whole document.
func (d *Document) Root() *Field { return &Field{doc: d, node: d.root, line: d.root.line} }

// Key returns the member of a mapping.
func (f *Field) Key(key string) *Field {
	child := &Field{doc: f.doc, parent: f, line: f.line, key: key}
	if f.node != nil {
		if i, ok := f.node.byKey[key]; ok {
			child.node, child.line = f.node.members[i].value, f.node.members[i].key.line
		}
	}
	return child
}

// At follows keys that are joined by dots.
func (f *Field) At(path string) *Field {
	for key := range strings.SplitSeq(path, ".") {
		f = f.Key(key)
	}
	return f
}

// Index returns the item of a list.
func (f *Field) Index(i int) *Field {
	child := &Field{doc: f.doc, parent: f, line: f.line, key: strconv.Itoa(i), item: true}
	if f.node != nil && i < len(f.node.items) {
		child.node, child.line = f.node.items[i], f.node.items[i].line
	}
	return child
}

// Children yields the members of a mapping or the items of a list.
func (f *Field) Children() iter.Seq[*Field] {
	return func(yield func(*Field) bool) {
		if f.node == nil {
			return
		}
		for _, m := range f.node.members {
			if !yield(f.Key(m.key.text)) {
				return
			}
		}
		for i := range f.node.items {
			if !yield(f.Index(i)) {
				return
			}
		}
	}
}

// textKeyed yields the members whose key is a string, and rejects the others.
func (f *Field) textKeyed() iter.Seq[*Field] {
	return func(yield func(*Field) bool) {
		for _, m := range f.node.members {
			child := f.Key(m.key.text)
			if !m.key.isText() {
				child.Reject("is a key that YAML reads as %s", m.key.kind).WithHint("put the key in quotes")
			} else if !yield(child) {
				return
			}
		}
	}
}

// Name returns the field's key, or its index.
func (f *Field) Name() string { return f.key }

// Given reports whether the file has a value here other than null.
func (f *Field) Given() bool { return f.node != nil && f.node.kind != null }

// Text returns a scalar as it was written, and "" for anything else.
func (f *Field) Text() string {
	if f.node == nil {
		return ""
	}
	return f.node.text
}

// String returns the field's path: matrix.models[0].id.
func (f *Field) String() string {
	switch {
	case f.parent == nil:
		return "the document"
	case f.item:
		return f.parent.String() + "[" + f.key + "]"
	case f.parent.parent == nil:
		return showKey(f.key)
	}
	return f.parent.String() + "." + showKey(f.key)
}

func showKey(key string) string {
	const most = 100
	if key == "" {
		return `""`
	}
	if len(key) > most {
		key = strings.ToValidUTF8(key[:most], "") + "…"
	}
	return fault.Quote(key)
}

// place returns where f's faults are noted. Absent fields below an absent one have no place of their own.
func (f *Field) place() place {
	if f.parent == nil {
		return place{}
	}
	if f.parent.node == nil {
		around := f.parent.place()
		return place{around.container, around.key + "\x00" + f.key}
	}
	return place{f.parent.node, f.key}
}

// Sound reports whether f's decoded value can be relied on: it has no fault, nor has anything in or around it.
func (f *Field) Sound() bool { return !f.doc.tainted[f.place()] && !f.covered() }

// covered reports whether f, or a field around it, has a fault.
func (f *Field) covered() bool {
	for ; f != nil; f = f.parent {
		if f.doc.failed[f.place()] {
			return true
		}
	}
	return false
}

// Fault returns a fault at f without recording it. The message follows the field's path.
func (f *Field) Fault(code, format string, args ...any) *fault.Error {
	return fault.Reject(code, "%s %s", f, fmt.Sprintf(format, args...)).AtLine(f.doc.name, f.line)
}

// Finding is a fault that has been recorded, and so needs no handling.
type Finding struct{ fault *fault.Error }

// WithHint sets the way out and returns f.
func (f Finding) WithHint(format string, args ...any) Finding {
	return Finding{f.fault.WithHint(format, args...)}
}

// Reject records a fault with the code invalid_field. See [Field.Record].
func (f *Field) Reject(format string, args ...any) Finding {
	return f.Record("invalid_field", format, args...)
}

// Record adds a fault to the document, unless it would only follow from an earlier one at or around f.
func (f *Field) Record(code, format string, args ...any) Finding {
	if f.covered() {
		return Finding{&fault.Error{}}
	}
	f.fail()
	return f.RecordIn(&f.doc.faults, code, format, args...)
}

// RecordIn adds a fault to a list of the caller's, and leaves the document as it is.
func (f *Field) RecordIn(faults *fault.List, code, format string, args ...any) Finding {
	problem := f.Fault(code, format, args...)
	faults.Add(problem)
	return Finding{problem}
}

func (f *Field) fail() {
	f.doc.failed[f.place()] = true
	for ; f != nil; f = f.parent {
		f.doc.tainted[f.place()] = true
	}
}

// Nearest returns the candidate that word is most likely a misspelling of, or "".
func Nearest(word string, candidates []string) string {
	const longest = 256
	if len(word) > longest {
		return ""
	}
	fold := func(s string) string { return strings.ToLower(strings.ReplaceAll(s, "-", "_")) }
	best, bestDistance := "", max(2, len(word)/3)+1
	for _, candidate := range candidates {
		distance := levenshtein.ComputeDistance(fold(word), fold(candidate))
		if len(word) >= 4 && strings.HasPrefix(fold(candidate), fold(word)) {
			distance = min(distance, 2)
		}
		if distance < bestDistance && distance < len(word) {
			best, bestDistance = candidate, distance
		}
	}
	return best
}
