//go:build unix && !linux

package pgtest

func hasRoom(string) bool { return false }
