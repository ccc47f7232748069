package tree

import "golang.org/x/sys/unix"

// keepsChangeTimes reports whether the file system is known to move the ctime with every change of a file or a directory's names.
func keepsChangeTimes(fd int) bool {
	var st unix.Statfs_t
	return unix.Fstatfs(fd, &st) == nil && unix.ByteSliceToString(st.Fstypename[:]) == "apfs"
}
