package mcp

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

// readMessage returns the next message of a stream that has one a line. It skips
// other lines, since servers do print banners. A response over the limit comes
// back as errTooLarge for its request, so that the other calls go on.
func readMessage(stream *bufio.Reader, limit *messageLimit) (jsonrpc.Message, error) {
	for {
		var line []byte
		var large *outline
		for more := true; more; {
			chunk, err := stream.ReadSlice('\n')
			more = errors.Is(err, bufio.ErrBufferFull)
			if err != nil && !more && len(chunk) == 0 && len(line) == 0 {
				return nil, err
			}
			if large == nil && len(line)+len(chunk) > limit.get() {
				large = &outline{}
				large.add(line)
				line = nil
			}
			if large != nil {
				large.add(chunk)
			} else {
				line = append(line, chunk...)
			}
		}
		if large != nil {
			if id, ok := large.responseID(); ok {
				return &jsonrpc.Response{ID: id, Error: errTooLarge}, nil
			}
		} else if message, err := jsonrpc.DecodeMessage(bytes.TrimPrefix(line, []byte("\ufeff"))); err == nil {
			return message, nil
		}
	}
}

// outline keeps the top level of a JSON object that is too large to hold, with
// everything nested in it emptied. A response's id may come before or after its result.
type outline struct {
	text            []byte
	depth           int
	quoted, escaped bool
}

const maxOutline = 4 << 10

func (o *outline) add(chunk []byte) {
	for _, c := range chunk {
		before := o.depth
		switch {
		case o.escaped:
			o.escaped = false
		case o.quoted:
			o.escaped, o.quoted = c == '\\', c != '"'
		case c == '"':
			o.quoted = true
		case c == '{' || c == '[':
			o.depth++
		case c == '}' || c == ']':
			o.depth--
		}
		if min(before, o.depth) <= 1 && len(o.text) < maxOutline {
			o.text = append(o.text, c)
		}
	}
}

func (o *outline) responseID() (jsonrpc.ID, bool) {
	var top struct {
		ID     *float64 `json:"id"`
		Method string   `json:"method"`
	}
	if json.Unmarshal(o.text, &top) != nil || top.ID == nil || top.Method != "" {
		return jsonrpc.ID{}, false
	}
	id, err := jsonrpc.MakeID(*top.ID)
	return id, err == nil
}
