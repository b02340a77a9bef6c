package pgtest

import "syscall"

// hasRoom reports whether dir could hold the shared server at its largest. A container's /dev/shm often cannot.
func hasRoom(dir string) bool {
	var fs syscall.Statfs_t
	return syscall.Statfs(dir, &fs) == nil && fs.Bavail*uint64(fs.Bsize) > 6<<30
}
