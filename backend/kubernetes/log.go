package kubernetes

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/plumbing/joblog"
)

const (
	longestReason = 2000
	// lineRoom is well over the longest line, so that a secret is seen whole before the line is cut.
	lineRoom = 8 * joblog.LongestLine
	// logLimit bounds a read of the log, so that a silent kubelet does not use up a poll's time.
	logLimit = 10 * time.Second
)

// copyLog adds the main container's new lines to the job's log, and returns the time of the last.
func (b *Backend) copyLog(ctx context.Context, h handle, p *pod) time.Time {
	log, last := joblog.From(ctx), h.logged
	if log == nil || p == nil {
		return last
	}
	query := url.Values{}
	if !last.IsZero() {
		query.Set("sinceTime", last.UTC().Format(time.RFC3339))
	}
	err := b.readLog(ctx, h, p, query, func(at time.Time, text string) {
		if at.After(h.logged) {
			log.Log(joblog.Line{At: at, Level: joblog.Info, Message: text})
			if at.After(last) {
				last = at
			}
		}
	})
	if err != nil && p.main().State.Terminated != nil {
		warn(ctx, "the Pod's log could not be read to its end: "+err.Error())
	}
	return last
}

// lastWords returns the end of the main container's log, as far as it can be read.
func (b *Backend) lastWords(ctx context.Context, h handle, p *pod) string {
	var lines []string
	_ = b.readLog(ctx, h, p, url.Values{"tailLines": {"20"}}, func(_ time.Time, text string) { lines = append(lines, text) })
	return strings.Join(lines, "\n")
}

// readLog calls each with the lines of the main container, if that has started.
func (b *Backend) readLog(ctx context.Context, h handle, p *pod, query url.Values, each func(time.Time, string)) error {
	main := p.main()
	if main.State.Running == nil && main.State.Terminated == nil {
		return nil
	}
	limit := logLimit
	if deadline, ok := ctx.Deadline(); ok {
		limit = min(limit, time.Until(deadline)/3)
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	query.Set("container", main.Name)
	query.Set("timestamps", "true")
	body, err := b.api.open(ctx, http.MethodGet, h.core("pods/"+p.Metadata.Name+"/log?"+query.Encode()), nil)
	if err != nil {
		return err
	}
	defer body.Close()
	return eachLine(bufio.NewReaderSize(body, lineRoom), func(line string) {
		stamp, text, _ := strings.Cut(line, " ")
		if at, err := time.Parse(time.RFC3339Nano, stamp); err == nil {
			each(at, text)
		}
	})
}

// eachLine passes on as much of each line as the reader's buffer holds.
func eachLine(r *bufio.Reader, each func(string)) error {
	for rest := false; ; {
		line, more, err := r.ReadLine()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if !rest {
			each(string(line))
		}
		rest = more
	}
}

func warn(ctx context.Context, message string) {
	if log := joblog.From(ctx); log != nil {
		log.Log(joblog.Line{At: time.Now(), Level: joblog.Warn, Message: message})
	}
}
