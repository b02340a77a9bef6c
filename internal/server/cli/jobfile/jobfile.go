// Package jobfile reads jobs from JSON Lines, and a job's input from JSON, as
// people save them: with a byte order mark, as UTF-16, with any line ends and with blank lines.
package jobfile

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sluice/sluice/internal/plumbing/batch"
	"github.com/sluice/sluice/jobs"
)

// maxLine bounds memory. The database has the limit on input, which is lower unless raised.
const maxLine = 16 << 20

// A LineError says what is wrong with a line, counted from 1.
type LineError struct {
	Line int
	Err  error
}

func (e *LineError) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }

// A Batch is some jobs of a file, with the line of each.
type Batch struct {
	Requests []jobs.Request
	Lines    []int
}

// A Reader holds no more of its file than one batch, and the refs of those before.
type Reader struct {
	lines    *bufio.Scanner
	line     int
	defaults jobs.Request
	// ids has the job of each ref in the batches before.
	ids map[string]int64
}

// NewReader returns a reader of jobs that take from defaults the fields that they leave out.
func NewReader(r io.Reader, defaults jobs.Request) *Reader {
	lines := bufio.NewScanner(asUTF8(r))
	lines.Buffer(make([]byte, 64<<10), maxLine)
	lines.Split(splitLines)
	return &Reader{lines: lines, defaults: defaults, ids: map[string]int64{}}
}

// Next returns the next jobs, a [*LineError], or [io.EOF] when there are no more.
func (r *Reader) Next() (Batch, error) {
	var b Batch
	for size := 0; len(b.Lines) < batch.KeyedJobs && size < batch.Bytes/2 && r.lines.Scan(); {
		r.line++
		// Files that were joined keep their marks.
		text := bytes.TrimSpace(bytes.TrimPrefix(r.lines.Bytes(), []byte("\ufeff")))
		if len(text) == 0 {
			continue
		}
		request, err := parse(text, r.defaults)
		if err == nil {
			err = r.resolve(&request)
		}
		if err != nil {
			return Batch{}, &LineError{r.line, err}
		}
		b.Requests, b.Lines, size = append(b.Requests, request), append(b.Lines, r.line), size+len(text)
	}
	switch err := r.lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return Batch{}, &LineError{r.line + 1, fmt.Errorf("it is over %d MiB: store the input elsewhere and pass a reference", maxLine>>20)}
	case err != nil:
		return Batch{}, err
	case len(b.Lines) == 0:
		return Batch{}, io.EOF
	}
	return b, nil
}

// Enqueued tells the reader which jobs a batch became, so that later lines can name them by their refs.
func (r *Reader) Enqueued(b Batch, receipts []jobs.Receipt) {
	for i, request := range b.Requests {
		if request.Ref != "" {
			r.ids[request.Ref] = receipts[i].ID
		}
	}
}

// resolve puts ids in place of the refs of earlier batches.
func (r *Reader) resolve(request *jobs.Request) error {
	if _, taken := r.ids[request.Ref]; taken {
		return fmt.Errorf("ref %.60q is that of an earlier job: give each its own", request.Ref)
	}
	request.AfterRefs = slices.DeleteFunc(request.AfterRefs, func(ref string) bool {
		id, earlier := r.ids[ref]
		if earlier {
			request.After = append(request.After, id)
		}
		return earlier
	})
	return nil
}

// splitLines ends a line at LF, CRLF or CR. JSON allows none of them inside a string.
func splitLines(data []byte, atEOF bool) (int, []byte, error) {
	switch i := bytes.IndexAny(data, "\r\n"); {
	case i < 0:
		return bufio.ScanLines(data, atEOF)
	case bytes.HasPrefix(data[i:], []byte("\r\n")):
		return i + 2, data[:i], nil
	case data[i] == '\r' && i == len(data)-1 && !atEOF:
		return 0, nil, nil
	default:
		return i + 1, data[:i], nil
	}
}

// ReadInput reads one JSON document, keeping every digit of its numbers.
func ReadInput(r io.Reader) (json.RawMessage, error) {
	text, err := io.ReadAll(io.LimitReader(asUTF8(r), maxLine+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("reading the input: %w", err)
	case len(text) > maxLine:
		return nil, fmt.Errorf("input is over %d MiB: store it elsewhere and pass a reference", maxLine>>20)
	case len(bytes.TrimSpace(text)) == 0:
		return nil, errors.New("input is empty: give JSON, or leave it out for {}")
	}
	if err := checkJSON(text, `write it like '{"pages": 3}', and use --file for a job on each line`); err != nil {
		return nil, fmt.Errorf("input is %w", err)
	}
	return text, nil
}

func asUTF8(r io.Reader) io.Reader { return transform.NewReader(r, unicode.BOMOverride(transform.Nop)) }

func checkJSON(text []byte, advice string) error {
	if !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return errors.New("not UTF-8 text: save it as UTF-8")
	}
	if json.Valid(text) {
		return nil
	}
	return fmt.Errorf("not JSON (%w): %s", json.Unmarshal(text, new(json.RawMessage)), advice)
}
