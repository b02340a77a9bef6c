package mcp

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/sluice/sluice/backend/internal/pause"
	"github.com/sluice/sluice/outcome"
)

const (
	// maxResumes is how often in a row a broken event stream is asked for again without a new event.
	maxResumes = 2
	// resumeAfter is the pause before that, unless the server names one.
	resumeAfter = time.Second
)

var errNoMessage = errors.New("the server's answer is not a JSON-RPC message: check that url is its streamable HTTP endpoint")

// eventStream reads the server-sent events that answer one call, and resumes them if they break off.
type eventStream struct {
	link *link
	// call is the request that began the stream.
	call *http.Request
	body io.ReadCloser
	text *bufio.Reader

	lastID  string
	pause   time.Duration
	resumes int

	// unread is what Read has left of a message, and answered says that the message was the response.
	unread   bytes.Buffer
	answered bool
}

func newEventStream(l *link, call *http.Request, body io.ReadCloser) *eventStream {
	return &eventStream{link: l, call: call, body: body, text: bufio.NewReader(body), pause: resumeAfter}
}

// Read gives the SDK only whole messages, and no id to resume from: over a bad
// event or a failed resumption it would end the session. Those end this call alone.
func (s *eventStream) Read(p []byte) (int, error) {
	if s.unread.Len() > 0 {
		return s.unread.Read(p)
	}
	if s.answered {
		// A body that was read to its end leaves its connection to the next request.
		_, _ = io.Copy(io.Discard, s.body)
		return 0, io.EOF
	}
	message, data, err := s.next()
	if err != nil {
		if x, ok := exchangeIn(s.call.Context()); ok {
			x.abort(&transportError{err})
		}
		s.answered = true
		_ = s.body.Close()
		return 0, err
	}
	_, s.answered = message.(*jsonrpc.Response)
	fmt.Fprintf(&s.unread, "data: %s\n\n", bytes.ReplaceAll(data, []byte("\n"), []byte(" ")))
	return s.unread.Read(p)
}

func (s *eventStream) Close() error { return s.body.Close() }

// answer skips to the response, and closes the stream.
func (s *eventStream) answer() (*jsonrpc.Response, error) {
	defer s.Close()
	for {
		message, _, err := s.next()
		if answer, ok := message.(*jsonrpc.Response); ok || err != nil {
			return answer, err
		}
	}
}

// next returns the next message, also as it came.
func (s *eventStream) next() (jsonrpc.Message, []byte, error) {
	for {
		data, broken := s.event()
		if errors.Is(broken, errTooLarge) {
			return nil, nil, broken
		}
		// A server may hang up after its last message, without the blank line that ends an event.
		if message, err := jsonrpc.DecodeMessage(data); err == nil {
			s.link.logNotification(s.call.Context(), message)
			return message, data, nil
		} else if broken == nil {
			return nil, nil, errNoMessage
		}
		if err := s.resume(broken); err != nil {
			// The text alone is kept, since a refusal of the resumption says nothing of the call.
			return nil, nil, outcome.Unavailable(errors.New("the event stream ended before the result: " + err.Error()))
		}
	}
}

// event returns the data of the next message event, or what it has of one and why the stream ended.
func (s *eventStream) event() ([]byte, error) {
	var data []byte
	id, kind := s.lastID, "message"
	for {
		line, err := readLine(s.text, s.link.limit.get()-len(data))
		field, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimSpace(value)
		switch string(field) {
		case "data":
			data = append(append(data, value...), '\n')
		case "id":
			id = string(value)
		case "event":
			kind = cmp.Or(string(value), kind)
		case "retry":
			if ms, err := strconv.ParseUint(string(value), 10, 31); err == nil {
				s.pause = time.Duration(ms) * time.Millisecond
			}
		}
		if err != nil {
			return data, err
		}
		if len(line) > 0 {
			continue
		}
		if id != s.lastID {
			s.lastID, s.resumes = id, 0
		}
		if kind == "message" && len(bytes.TrimSpace(data)) > 0 {
			return data, nil
		}
		data, kind = nil, "message"
	}
}

// readLine returns a line without its ending, or errTooLarge for one over the limit.
func readLine(text *bufio.Reader, limit int) ([]byte, error) {
	var line []byte
	for {
		chunk, err := text.ReadSlice('\n')
		if line = append(line, chunk...); len(line) > limit {
			return nil, errTooLarge
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return bytes.TrimRight(line, "\r\n"), err
		}
	}
}

// resume asks for the events after the last. If they are not to be had it says why, starting from what broke the stream.
func (s *eventStream) resume(err error) error {
	ctx := s.call.Context()
	_ = s.body.Close()
	for s.lastID != "" && s.resumes < maxResumes && pause.For(ctx, s.pause) {
		s.resumes++
		request := s.call.Clone(ctx)
		request.Method, request.Body, request.GetBody, request.ContentLength = http.MethodGet, nil, nil, 0
		request.Header.Del("Content-Type")
		request.Header.Set("Accept", "text/event-stream")
		request.Header.Set("Last-Event-Id", s.lastID)
		var response *http.Response
		if response, err = s.link.send(request); err == nil { //nolint:bodyclose // Close closes it.
			s.body = response.Body
			s.text.Reset(s.body)
			return nil
		}
	}
	return err
}
