package jobs

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"

	"go.opentelemetry.io/otel/trace"

	"github.com/sluice/sluice/internal/plumbing/batch"
	"github.com/sluice/sluice/internal/plumbing/connect"
	"github.com/sluice/sluice/internal/plumbing/sqlstate"
)

// The arguments and the answer are text, which every driver and pooler passes alike.
const submitSQL = `
	select json_agg(s)::text
	from sluice.submit((select $1::text::jsonb
		where set_config('sluice.traceparent', $2::text, true) || set_config('sluice.tracestate', $3::text, true) is not null)) s`

// sender runs submitSQL.
type sender func(ctx context.Context, jobs, traceparent, tracestate string) (receipts string, err error)

func onPgx(q querier) sender {
	return func(ctx context.Context, jobs, traceparent, tracestate string) (receipts string, err error) {
		err = q.QueryRow(ctx, submitSQL, jobs, traceparent, tracestate).Scan(&receipts)
		return receipts, err
	}
}

func onSQL(tx *sql.Tx) sender {
	return func(ctx context.Context, jobs, traceparent, tracestate string) (receipts string, err error) {
		err = connect.ScanSQL(ctx, tx, &receipts, submitSQL, jobs, traceparent, tracestate)
		return receipts, err
	}
}

func submit(ctx context.Context, to sender, rs []Request) ([]Receipt, error) {
	s, err := prepare(rs)
	if err != nil {
		return nil, err
	}
	return s.send(ctx, to)
}

// Encode returns the requests as the JSON array that sluice.submit takes, for a driver that this package does not know.
func Encode(rs ...Request) (json.RawMessage, error) {
	s, err := prepare(rs)
	if err != nil {
		return nil, err
	}
	array := []byte{'['}
	for i := range rs {
		if i > 0 {
			array = append(array, ',')
		}
		array = s.appendObject(array, i, nil)
	}
	return append(array, ']'), nil
}

// A submission is requests that are ready to be sent, a page at a time.
type submission struct {
	requests []Request
	encoded  [][]byte
	// places has the index of each ref.
	places map[string]int
	bytes  int
	keyed  bool
}

// prepare checks every request before any is sent, so that a mistake that shows in Go leaves the transaction usable.
func prepare(rs []Request) (*submission, error) {
	s := &submission{requests: rs, encoded: make([][]byte, len(rs)), places: map[string]int{}}
	for i, r := range rs {
		var err error
		if s.encoded[i], err = r.encode(); err == nil {
			err = s.place(i, r)
		}
		if err != nil {
			return nil, s.refuse(i, err)
		}
		s.bytes, s.keyed = s.bytes+len(s.encoded[i]), s.keyed || r.Key != "" || r.Debounce.Key != ""
	}
	return s, nil
}

// place checks and notes refs. The database cannot, since it sees one page at a time.
func (s *submission) place(i int, r Request) error {
	for _, ref := range r.AfterRefs {
		if _, known := s.places[ref]; !known {
			return fmt.Errorf("after names the ref %.60q, which no earlier job has: put a parent before its children, and write an id without quotes", ref)
		}
	}
	if _, taken := s.places[r.Ref]; taken {
		return fmt.Errorf("ref %.60q is that of an earlier job: give each its own", r.Ref)
	}
	if r.Ref != "" {
		s.places[r.Ref] = i
	}
	return nil
}

func (s *submission) keysSpanPages() bool {
	return s.keyed && (len(s.requests) > batch.KeyedJobs || s.bytes > batch.Bytes)
}

func (s *submission) refuse(i int, err error) error {
	if len(s.requests) > 1 {
		err = &RequestError{i, err}
	}
	return invalidError{fmt.Errorf("enqueue: %w", err)}
}

func (s *submission) send(ctx context.Context, to sender) ([]Receipt, error) {
	var traceparent, tracestate string
	if sc := trace.SpanContextFromContext(ctx); sc.IsValid() {
		traceparent = "00-" + sc.TraceID().String() + "-" + sc.SpanID().String() + "-" + sc.TraceFlags().String()
		tracestate = sc.TraceState().String()
	}
	pageSize := batch.Jobs
	if s.keyed {
		pageSize = batch.KeyedJobs
	}
	receipts := make([]Receipt, 0, len(s.requests))
	for len(receipts) < len(s.requests) {
		var page []Receipt
		answer, err := to(ctx, string(s.nextPage(receipts, pageSize)), traceparent, tracestate)
		if err == nil {
			err = json.Unmarshal([]byte(answer), &page)
		}
		if err != nil {
			return nil, s.explain(len(receipts), err)
		}
		receipts = append(receipts, page...)
	}
	return receipts, nil
}

// nextPage returns the JSON of up to size requests, from the first that has no receipt.
func (s *submission) nextPage(receipts []Receipt, size int) []byte {
	if len(s.requests) == 1 {
		return s.appendObject(nil, 0, nil) // Alone, it takes a quicker path than in an array.
	}
	page := []byte{'['}
	for i := len(receipts); i < min(len(receipts)+size, len(s.requests)) && len(page) < batch.Bytes; i++ {
		page = append(s.appendObject(page, i, receipts), ',')
	}
	page[len(page)-1] = ']'
	return page
}

// appendObject appends a request with its parents. Those of earlier pages, which have receipts, go by their ids.
func (s *submission) appendObject(page []byte, i int, receipts []Receipt) []byte {
	page = append(page, s.encoded[i]...)
	r := &s.requests[i]
	if len(r.After)+len(r.AfterRefs) == 0 {
		return page
	}
	page = append(page[:len(page)-1], `,"after":[`...)
	for _, id := range r.After {
		page = append(strconv.AppendInt(page, id, 10), ',')
	}
	for _, ref := range r.AfterRefs {
		if place := s.places[ref]; place < len(receipts) {
			page = strconv.AppendInt(page, receipts[place].ID, 10)
		} else {
			quoted, _ := json.Marshal(ref) // A string always can be.
			page = append(page, quoted...)
		}
		page = append(page, ',')
	}
	return append(page[:len(page)-1], "]}"...)
}

// objectNamed finds the object that sluice.submit refused, in any driver's wording of the error.
var objectNamed = regexp.MustCompile(`^[^"]*?jobs\[(\d+)\]: (.*?)(?: \((?:SQLSTATE )?22023\))?$`)

// explain puts the database's refusal of a page, which began at the request first, in the terms of the whole call.
func (s *submission) explain(first int, err error) error {
	if named := objectNamed.FindStringSubmatch(err.Error()); named != nil && sqlstate.BadData(err) {
		i, _ := strconv.Atoi(named[1])
		return s.refuse(first+i, rewordedError{named[2], err})
	}
	if sqlstate.Is(err, "22003", "22P02") { // Valid JSON may have a number out of PostgreSQL's range.
		err = fmt.Errorf("input cannot be stored as jsonb: %w", err)
	}
	return explain("enqueue", err)
}

type rewordedError struct {
	message string
	cause   error
}

func (e rewordedError) Error() string { return e.message }
func (e rewordedError) Unwrap() error { return e.cause }
