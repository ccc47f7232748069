// Package nfc is Unicode's normalization form C, as Python and the standard define it.
//
// x/text makes text "stream-safe" too: it breaks a run of over 30 combining marks with U+034F, and so calls it not normal.
package nfc

import (
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// String returns the NFC of s. Bytes that are not UTF-8 stay as they are.
func String(s string) string {
	normal := norm.NFC.String(s)
	if normal == s || !utf8.ValidString(s) || strings.Count(normal, norm.GraphemeJoiner) == strings.Count(s, norm.GraphemeJoiner) {
		return normal
	}
	return string(compose(decompose(s)))
}

func class(r rune) int { return int(norm.NFD.PropertiesString(string(r)).CCC()) }

func decompose(s string) (runes []rune) {
	for _, r := range s {
		runes = append(runes, []rune(norm.NFD.String(string(r)))...)
	}
	for start := 0; start < len(runes); start++ {
		end := start
		for end < len(runes) && class(runes[end]) != 0 {
			end++
		}
		slices.SortStableFunc(runes[start:end], func(a, b rune) int { return class(a) - class(b) })
		start = end
	}
	return runes
}

// compose joins each character to the last starter, unless one of its class or higher stands between them.
func compose(runes []rune) (out []rune) {
	starter := -1
	for _, r := range runes {
		if last := len(out) - 1; starter != -1 && (last == starter || class(out[last]) < class(r)) {
			if pair := []rune(norm.NFC.String(string([]rune{out[starter], r}))); len(pair) == 1 {
				out[starter] = pair[0]
				continue
			}
		}
		if out = append(out, r); class(r) == 0 {
			starter = len(out) - 1
		}
	}
	return out
}
