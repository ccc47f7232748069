package tree

import "golang.org/x/sys/unix"

const zfsMagic = 0x2fc12fc1

// keepsChangeTimes reports whether the file system is known to move the ctime with every change of a file, or of a
// directory's names, by this machine's clock. Network and FUSE file systems promise no such thing.
func keepsChangeTimes(fd int) bool {
	var st unix.Statfs_t
	if unix.Fstatfs(fd, &st) != nil {
		return false
	}
	switch uint32(st.Type) {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.TMPFS_MAGIC,
		unix.F2FS_SUPER_MAGIC, unix.OVERLAYFS_SUPER_MAGIC, zfsMagic:
		return true
	}
	return false
}
