package tree

import "golang.org/x/sys/unix"

// stampsDirectories reports whether the file system is known to move a directory's ctime with every change of its names.
// There an unchanged directory need not be listed again. Network and FUSE file systems promise no such thing.
func stampsDirectories(fd int) bool {
	var st unix.Statfs_t
	if unix.Fstatfs(fd, &st) != nil {
		return false
	}
	switch uint32(st.Type) {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.TMPFS_MAGIC:
		return true
	}
	return false
}
