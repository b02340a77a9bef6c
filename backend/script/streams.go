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

// tailSize is well over the longest reason, so that a secret is seen whole before the text is cut.
const tailSize = 16 << 10

// tail keeps the end of a stream of any length.
type tail struct{ kept []byte }

func (t *tail) Write(p []byte) (int, error) {
	t.kept = append(t.kept, p...)
	if extra := len(t.kept) - tailSize; extra > 0 {
		t.kept = append(t.kept[:0], t.kept[extra:]...)
	}
	return len(p), nil
}
