package executor

import (
	"bytes"
	"errors"
	"strings"

	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

const redacted = "[redacted]"

// redactOutcome blanks out the attempt's token, which a worker may have echoed.
func redactOutcome(o outcome.Outcome, task routing.Task) (outcome.Outcome, error) {
	record, token := o.Record(), task.AttemptToken
	if token == "" || !strings.Contains(record.Reason, token) && (len(record.Output) < len(token) || !bytes.Contains(record.Output, []byte(token))) {
		return o, nil
	}
	record.Reason = strings.ReplaceAll(record.Reason, token, redacted)
	record.Output = bytes.ReplaceAll(record.Output, []byte(token), []byte(redacted))
	return record.Outcome()
}

// redactError does the same to an error.
func redactError(err error, task routing.Task) error {
	if ofWork, ok := errors.AsType[*workError](err); ok && task.AttemptToken != "" {
		ofWork.message = strings.ReplaceAll(ofWork.message, task.AttemptToken, redacted)
	}
	return err
}
