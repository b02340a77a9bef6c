package api

// LimitStreams sets how many open streams a caller may have.
func (s *Server) LimitStreams(share int) { s.streams.share = share }
