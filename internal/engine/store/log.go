package store

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/sluice/sluice/internal/plumbing/joblog"
	"github.com/sluice/sluice/internal/plumbing/locks"
)

// mostLogWriters bounds a batch, whose transaction takes an advisory lock for each.
const mostLogWriters = 128

// Logs writes jobs' lines and messages by group commit. Its methods return [ErrGone] for a token that may write
// no more, and wait for a job that someone has locked until their context ends, with [locks.ErrBusy].
type Logs struct {
	lines, messages *batcher[logWrite, string]
}

// logWrite is what one attempt adds at once. A message is a line whose text is JSON.
type logWrite struct {
	token string
	lines []joblog.Line
	// key, unless it is zero, keeps a write that is sent again from being stored again.
	key int64
}

func (w logWrite) size() (size int) {
	for _, line := range w.lines {
		size += line.Size()
	}
	return max(size, batchBytes/mostLogWriters)
}

// NewLogs returns a writer that sends each batch by query, which runs a statement and returns its one value.
func NewLogs(query func(ctx context.Context, sql string, args ...any) ([]string, error)) *Logs {
	batcherOf := func(kind string) *batcher[logWrite, string] {
		return newBatcher(func(ctx context.Context, batch []logWrite) ([]string, error) {
			lines := 0
			for _, w := range batch {
				lines += len(w.lines)
			}
			var (
				tokens, keys          = make([]string, 0, len(batch)), make([]int64, 0, len(batch))
				writers, times, drops = make([]int32, 0, lines), make([]time.Time, 0, lines), make([]int64, 0, lines)
				levels, bodies        = make([]string, 0, lines), make([]string, 0, lines)
			)
			for _, w := range batch {
				tokens, keys = append(tokens, w.token), append(keys, w.key)
				for _, l := range w.lines {
					writers, times, drops = append(writers, int32(len(tokens))), append(times, l.At), append(drops, l.Dropped)
					levels, bodies = append(levels, l.Level), append(bodies, l.Message)
				}
			}
			return query(ctx, `
				select sluice.record_log($1, $2::text[], $3::integer[], $4::timestamptz[], $5::text[], $6::text[], $7::bigint[],
				                         array_replace($8::bigint[], 0, null))`,
				kind, tokens, writers, times, levels, bodies, drops, keys)
		}, logWrite.size)
	}
	return &Logs{lines: batcherOf("line"), messages: batcherOf("message")}
}

// Log stores lines that have been through [joblog.Line.Fit], unless their attempt has stored some with the same key. An empty key is none.
func (l *Logs) Log(ctx context.Context, token, key string, lines []joblog.Line) error {
	return writeLog(ctx, l.lines, logWrite{token, lines, hashKey("line", token, key)})
}

// Emit stores a message, unless its attempt has stored one with the same key. An empty key is none.
func (l *Logs) Emit(ctx context.Context, token, key string, data json.RawMessage) error {
	return writeLog(ctx, l.messages, logWrite{token, []joblog.Line{{Message: string(data)}}, hashKey("message", token, key)})
}

func hashKey(kind, token, key string) int64 {
	if key == "" {
		return 0
	}
	sum := sha256.Sum256([]byte(kind + " " + token + " " + key))
	return int64(binary.BigEndian.Uint64(sum[:]) >> 1)
}

func writeLog(ctx context.Context, b *batcher[logWrite, string], w logWrite) error {
	for wait := 2 * time.Millisecond; ; wait = min(2*wait, 400*time.Millisecond) {
		switch status, err := b.do(ctx, w); {
		case err != nil, status == "stored":
			return err
		case status != "busy":
			return ErrGone
		}
		select {
		case <-ctx.Done():
			return locks.ErrBusy
		case <-time.After(wait/2 + rand.N(wait/2)):
		}
	}
}

// Log is [Logs.Log], and outlasts outages.
func (s *Store) Log(ctx context.Context, token string, lines []joblog.Line) error {
	return s.writeOnce(ctx, "recording jobs' logs", func(ctx context.Context, key string) error { return s.logs.Log(ctx, token, key, lines) })
}

// Emit is [Logs.Emit], and outlasts outages.
func (s *Store) Emit(ctx context.Context, token string, data json.RawMessage) error {
	return s.writeOnce(ctx, "recording jobs' messages", func(ctx context.Context, key string) error { return s.logs.Emit(ctx, token, key, data) })
}

// writeOnce gives every try of a write the same key, so that a commit whose answer was lost is not repeated.
func (s *Store) writeOnce(ctx context.Context, doing string, write func(ctx context.Context, key string) error) error {
	key := strconv.FormatUint(rand.Uint64(), 16)
	_, err := persist(ctx, s, doing, func(ctx context.Context) (struct{}, error) { return struct{}{}, write(ctx, key) })
	return err
}
