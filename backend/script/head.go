package script

// head keeps a stream of up to limit bytes, and calls stop at a longer one. Zero is no limit.
type head struct {
	limit      int
	stop       func()
	kept       []byte
	overflowed bool
}

func (h *head) Write(p []byte) (int, error) {
	if h.overflowed || h.limit > 0 && len(h.kept)+len(p) > h.limit {
		h.overflowed = true
		h.stop()
	} else {
		h.kept = append(h.kept, p...)
	}
	return len(p), nil
}
