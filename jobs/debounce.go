package jobs

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/plumbing/storable"
)

// Debounce turns a burst of requests into one job. While a job of the same tenant, capability and Key has not started,
// it takes the new request's Input, RunAt and StartBy, and waits anew. Once it has started, the next request gets a
// job of its own, which runs after that one has ended.
type Debounce struct {
	// Key names what is being edited. It has nothing to do with [Request.Key].
	Key string
	// Wait is how long after the last request the job is due, at most 8760h.
	Wait time.Duration
	// MaxWait is how long after the first request it is due at the latest. Default: no bound.
	MaxWait time.Duration
}

const longestWait = 8760 * time.Hour

var errNoDebounceKey = errors.New(`debounce.key is empty: name what is being edited, like "doc 7"`)

func (d Debounce) validate() error {
	switch {
	case d == Debounce{}:
		return nil
	case d.Key == "":
		return errNoDebounceKey
	case d.Wait < 0 || d.Wait > longestWait:
		return fmt.Errorf("debounce.wait is %s: use a duration from 0s to 8760h", d.Wait)
	case d.MaxWait < 0 || d.MaxWait > longestWait:
		return fmt.Errorf("debounce.max_wait is %s: use a duration from 0s to 8760h", d.MaxWait)
	}
	return storable.Text("debounce.key", d.Key)
}

type debounceJSON struct {
	Key     string `json:"key"`
	Wait    string `json:"wait"`
	MaxWait string `json:"max_wait,omitempty"`
}

// MarshalJSON writes what sluice.submit takes: {"key": "doc 7", "wait": "2s", "max_wait": "60s"}.
func (d Debounce) MarshalJSON() ([]byte, error) {
	seconds := func(d time.Duration) string { return strconv.FormatFloat(d.Seconds(), 'f', -1, 64) + "s" }
	written := debounceJSON{Key: d.Key, Wait: seconds(d.Wait)}
	if d.MaxWait != 0 {
		written.MaxWait = seconds(d.MaxWait)
	}
	return json.Marshal(written)
}

// UnmarshalJSON reads the same, and refuses an unknown field.
func (d *Debounce) UnmarshalJSON(object []byte) error {
	if string(object) == "null" {
		return nil
	}
	var written debounceJSON
	decoder := json.NewDecoder(bytes.NewReader(object))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&written); err != nil {
		return fmt.Errorf(`debounce is not like {"key": "doc 7", "wait": "2s", "max_wait": "1m"}: %s`, describeMismatch(err))
	}
	wait, waitErr := parseWait("wait", written.Wait)
	maxWait, maxErr := parseWait("max_wait", cmp.Or(written.MaxWait, "0s"))
	if *d = (Debounce{written.Key, wait, maxWait}); d.Key == "" {
		return errNoDebounceKey
	}
	return cmp.Or(waitErr, maxErr, d.validate())
}

func describeMismatch(err error) string {
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Sprintf("%s is a JSON %.40s", cmp.Or(mismatch.Field, "it"), mismatch.Value)
	}
	return fmt.Sprintf("%.100s", strings.TrimPrefix(err.Error(), "json: "))
}

func parseWait(field, written string) (time.Duration, error) {
	d, err := time.ParseDuration(written)
	if err != nil {
		return 0, fmt.Errorf(`debounce.%s is %.40q: use a duration like "2s" or "1m30s"`, field, written)
	}
	return d, nil
}
