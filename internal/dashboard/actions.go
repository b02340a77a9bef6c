package dashboard

import (
	"fmt"
	"net/http"

	"github.com/sluice/sluice/internal/auth"
)

// act carries out an admin's action, and returns to the page that asked with a notice of what it did.
func (d *dashboard) act(action func(*http.Request) (notice string, err error)) http.Handler {
	return d.guard(auth.Admin, func(w http.ResponseWriter, r *http.Request) {
		if err := parseForm(r); err != nil {
			d.refuse(w, r, err)
			return
		}
		notice, err := action(r)
		d.reader.changes.Add(1)
		if err != nil {
			d.refuse(w, r, err)
			return
		}
		d.Logger.InfoContext(r.Context(), "an operator acted in the dashboard", "path", r.URL.Path, "result", notice, "from", r.RemoteAddr)
		leaveNotice(w, r, clip(900, notice))
		goBack(w, r)
	})
}

// either words the result of an action that may find nothing to do.
func either(did bool, done, needless string, subject any) string {
	if did {
		return fmt.Sprintf(done, subject)
	}
	return fmt.Sprintf(needless, subject)
}

func (d *dashboard) cancel(r *http.Request) (string, error) {
	id, err := parseID(r.Form.Get("id"))
	if err != nil {
		return "", err
	}
	did, err := d.jobs.Cancel(r.Context(), id)
	return either(did, "Cancelled job %d.", "Job %d had ended already.", id), err
}

func (d *dashboard) replay(r *http.Request) (string, error) {
	var ids []int64
	for _, text := range r.Form["id"] {
		id, err := parseID(text)
		if err != nil {
			return "", err
		}
		ids = append(ids, id)
	}
	if len(ids) == 0 {
		return "No job was selected, so none was replayed.", nil
	}
	var replayed int64
	for _, id := range ids {
		did, err := d.jobs.Replay(r.Context(), id)
		if err != nil {
			return d.stoppedShort(r, replayed, err)
		}
		replayed += int64(rank(did))
	}
	if len(ids) == 1 {
		return either(replayed == 1, "Replayed job %d.", "Job %d is not faulted or cancelled, so it was left alone.", ids[0]), nil
	}
	if left := int64(len(ids)) - replayed; left > 0 {
		return fmt.Sprintf("Replayed %s. Left alone as no longer faulted: %d.", plural(replayed, "job"), left), nil
	}
	return "Replayed " + plural(replayed, "job") + ".", nil
}

// stoppedShort tells of a bulk replay that met an error, perhaps after some had committed.
func (d *dashboard) stoppedShort(r *http.Request, replayed int64, err error) (string, error) {
	if replayed == 0 {
		return "", err
	}
	d.Logger.WarnContext(r.Context(), "a replay in the dashboard stopped short", "replayed", replayed, "error", err)
	return "Replayed " + plural(replayed, "job") + ", and then the database gave no answer. Replay again for the rest.", nil
}

func (d *dashboard) pauseCapability(r *http.Request) (string, error) {
	name := r.Form.Get("name")
	did, err := d.flow.Pause(r.Context(), name)
	return either(did, "Paused “%s”. Attempts under way go on.", "“%s” was paused already.", name), err
}

func (d *dashboard) resumeCapability(r *http.Request) (string, error) {
	name := r.Form.Get("name")
	did, err := d.flow.Resume(r.Context(), name)
	return either(did, "Resumed “%s”.", "“%s” was not paused.", name), err
}

func (d *dashboard) pauseSchedule(r *http.Request) (string, error) {
	name := r.Form.Get("name")
	return fmt.Sprintf("Paused schedule “%s”.", name), d.schedules.Pause(r.Context(), r.Form.Get("tenant"), name)
}

func (d *dashboard) resumeSchedule(r *http.Request) (string, error) {
	name := r.Form.Get("name")
	return fmt.Sprintf("Resumed schedule “%s”.", name), d.schedules.Resume(r.Context(), r.Form.Get("tenant"), name)
}

func (d *dashboard) fireSchedule(r *http.Request) (string, error) {
	name := r.Form.Get("name")
	id, err := d.schedules.Fire(r.Context(), r.Form.Get("tenant"), name)
	return fmt.Sprintf("Fired “%s” as job %d.", name, id), err
}
