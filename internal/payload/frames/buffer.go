package frames

// hugePageSize is that of amd64, and of arm64 with small pages.
const hugePageSize = 2 << 20

// Reserve returns an empty buffer with room for size bytes: buffer itself, if it has the room.
//
// A large one is made for any frame at once, and in huge pages. What is never touched costs nothing,
// whereas growing in steps would leave megabytes of garbage and fault in each small page anew.
func Reserve(buffer []byte, size int) []byte {
	if size <= cap(buffer) {
		return buffer[:0]
	}
	if size < hugePageSize/2 {
		return make([]byte, 0, max(size, 2*cap(buffer)))
	}
	buffer = make([]byte, max(size, MaxSize+readSize))
	adviseHugePages(buffer)
	return buffer[:0]
}
