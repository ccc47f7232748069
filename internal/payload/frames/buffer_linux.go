package frames

import "golang.org/x/sys/unix"

// adviseHugePages fails, harmlessly, where the system has none.
func adviseHugePages(buffer []byte) { _ = unix.Madvise(buffer, unix.MADV_HUGEPAGE) }
