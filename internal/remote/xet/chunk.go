package xet

// The bounds of a chunk. Only a file's last chunk may be shorter.
const (
	MinChunkBytes = 8 << 10
	MaxChunkBytes = 128 << 10
)

const (
	// A chunk ends where the top 16 bits of the rolling hash are zero.
	cutBelow = 1 << 48
	// The rolling hash has forgotten all but this many bytes.
	gearWindow = 64
)

// cut returns the length of the chunk that starts data, which holds MaxChunkBytes or more, or else the rest of the file.
func cut(data []byte) int {
	if len(data) <= MinChunkBytes {
		return len(data)
	}
	data = data[:min(len(data), MaxChunkBytes)]
	var h uint64
	for _, b := range data[MinChunkBytes-gearWindow : MinChunkBytes-1] {
		h = h<<1 + gear[b]
	}
	rest := data[MinChunkBytes-1:]
	// Unrolled, this loop finds the step of four bytes that holds the cut; the next one finds the byte.
	for table := &gear; len(rest) >= 4; rest = rest[4:] {
		h1 := h<<1 + table[rest[0]]
		h2 := h1<<1 + table[rest[1]]
		h3 := h2<<1 + table[rest[2]]
		h4 := h3<<1 + table[rest[3]]
		if h1 < cutBelow || h2 < cutBelow || h3 < cutBelow || h4 < cutBelow {
			break
		}
		h = h4
	}
	for i, b := range rest {
		if h = h<<1 + gear[b]; h < cutBelow {
			return len(data) - len(rest) + i + 1
		}
	}
	return len(data)
}
