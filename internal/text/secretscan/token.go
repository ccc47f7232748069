package secretscan

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"strconv"
	"unicode"
)

// The names of findings that no variable gave away.
const (
	PrivateKey  = ""
	GitHubToken = "a GitHub token"
	GitLabToken = "a GitLab token"
)

const (
	// Every token begins with at least shortestToken letters, digits, "-" and "_". So one of the windows
	// of tokenWindow bytes that start every tokenStride bytes lies inside that beginning.
	shortestToken = len("gldt-") + 20
	tokenWindow   = 12
	tokenStride   = shortestToken - tokenWindow + 1
	longestToken  = 400
	// longestPrefix is the most letters before a token's first "_" or "-".
	longestPrefix = len("glagent")
)

var (
	gitHubClassic     = lazyRegexp(`^gh[pousr]_([A-Za-z0-9]{30,245})([A-Za-z0-9]{6})(?:[^A-Za-z0-9]|$)`)
	gitHubFineGrained = lazyRegexp(`^github_pat_([A-Za-z0-9]{22}_[A-Za-z0-9]{59})(?:[^A-Za-z0-9]|$)`)
	gitLabRoutable    = lazyRegexp(`^(gl[a-z]{2,5}-[\w-]{27,300}\.(?:[0-9a-z]{2}\.)?[0-9a-z]{2})([0-9a-z]{7})`)
	gitLabClassic     = lazyRegexp(`^gl(?:pat|dt)-([\w-]{20})(?:[^\w-]|$)`)
)

// appendTokens adds the first token of each Git host in data.
func appendTokens(found []Finding, data []byte) []Finding {
	underscore, dash := -1, -1 // the next of each
	for at := nextWordWindow(data, 0); at != -1; at = nextWordWindow(data, at+tokenStride) {
		first := indexFrom(data[:at+1], max(0, at-tokenStride+1), 'g')
		if first > at {
			continue
		}
		if underscore < first {
			underscore = indexFrom(data, first, '_')
		}
		if dash < first {
			dash = indexFrom(data, first, '-')
		}
		// In base64 every window counts, so skip to where a prefix could start.
		if earliest := min(underscore, dash) - longestPrefix; earliest > at {
			at = earliest - 1
			continue
		}
		for start := first; start <= at; start++ {
			if data[start] != 'g' {
				continue
			}
			if name := tokenAt(data[start:min(len(data), start+longestToken)]); name != "" && !has(found, name) {
				found = append(found, Finding{Name: name, Offset: int64(start)})
			}
		}
	}
	return found
}

// indexFrom returns len(data) if there is no c.
func indexFrom(data []byte, from int, c byte) int {
	if i := bytes.IndexByte(data[from:], c); i != -1 {
		return from + i
	}
	return len(data)
}

// nextWordWindow is the hot loop. It tests eight bytes at once for one that is below "-" or not ASCII.
func nextWordWindow(data []byte, at int) int {
	const lowest, signs = 0x0101010101010101 * '-', 0x8080808080808080
	for last := len(data) - tokenWindow; at <= last; at += tokenStride {
		window := (*[tokenWindow]byte)(data[at : at+tokenWindow])
		a, b := binary.LittleEndian.Uint64(window[:8]), binary.LittleEndian.Uint64(window[tokenWindow-8:])
		if (a|b|(a-lowest)|(b-lowest))&signs == 0 {
			return at
		}
	}
	return -1
}

// tokenAt names the token with which text begins, or returns "". A kind with a checksum must have the right one,
// and a kind without must look random, so that most made-up tokens pass.
func tokenAt(text []byte) string {
	switch {
	case text[1] == 'h' && text[3] == '_':
		if m := gitHubClassic().FindSubmatch(text); m != nil && base62(m[2]) == uint64(crc32.ChecksumIEEE(m[1])) {
			return GitHubToken
		}
	case bytes.HasPrefix(text, []byte("github_pat_")):
		if m := gitHubFineGrained().FindSubmatch(text); m != nil && looksRandom(m[1]) {
			return GitHubToken
		}
	case text[1] == 'l' && bytes.IndexByte(text[:longestPrefix+1], '-') != -1:
		if m := gitLabRoutable().FindSubmatch(text); m != nil {
			if sum, _ := strconv.ParseUint(string(m[2]), 36, 64); sum == uint64(crc32.ChecksumIEEE(m[1])) {
				return GitLabToken
			}
		}
		if m := gitLabClassic().FindSubmatch(text); m != nil && looksRandom(m[1]) {
			return GitLabToken
		}
	}
	return ""
}

func base62(digits []byte) (n uint64) {
	const alphabet = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	for _, digit := range digits {
		n = n*62 + uint64(bytes.IndexByte([]byte(alphabet), digit))
	}
	return n
}

// looksRandom is false for placeholders, which keep to one case, repeat a character or count up.
func looksRandom(text []byte) bool {
	steps := 0
	folded := bytes.ToLower(text)
	for i := 1; i < len(folded); i++ {
		if folded[i]-folded[i-1] <= 1 {
			steps++
		}
	}
	return 3*steps < len(text) && bytes.ContainsFunc(text, unicode.IsUpper) && bytes.ContainsFunc(text, unicode.IsLower)
}
