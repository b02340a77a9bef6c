package kubernetes

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"

	"go.yaml.in/yaml/v3"

	"github.com/sluice/sluice/backend/internal/program"
	"github.com/sluice/sluice/routing"
)

// keptFor is how many seconds the cluster keeps a finished Job that no node deletes. It
// is long, since a Job that goes before a node has read its end is run again.
const keptFor = 7 * 24 * 60 * 60

// object is a manifest, or a part of one, with whatever fields its author gave it.
type object = map[string]any

// template is a Job's manifest, in JSON. No text of a job is ever put into it.
type template struct {
	manifest  []byte
	namespace string
}

func readTemplate(path string) (template, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return template{}, fmt.Errorf("%w: give the path of a Job's manifest", err)
	}
	var job, next object
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	if err := decoder.Decode(&job); err != nil && !errors.Is(err, io.EOF) {
		return template{}, fmt.Errorf("%s: %w", path, err)
	}
	if _ = decoder.Decode(&next); job["kind"] != "Job" || next != nil {
		return template{}, fmt.Errorf("%s is not one manifest with kind: Job", path)
	}
	spec, pod := at(job, "spec"), at(job, "spec", "template", "spec")
	if len(objects(pod["containers"])) == 0 {
		return template{}, fmt.Errorf("%s has no container: add one under spec.template.spec.containers", path)
	}
	for _, key := range []string{"parallelism", "completions"} {
		if n := spec[key]; n != nil && n != 1 {
			return template{}, fmt.Errorf("%s has %s: %v, and an attempt is one Pod: remove it, and enqueue more jobs", path, key, n)
		}
	}

	// Sluice does the retrying.
	job["apiVersion"], spec["backoffLimit"], spec["podReplacementPolicy"], pod["restartPolicy"] = "batch/v1", 0, "Failed", "Never"
	// With this rule the Job tells of an eviction after its Pod has gone.
	spec["podFailurePolicy"] = object{"rules": []object{{"action": "FailJob", "onPodConditions": []object{{"type": disrupted}}}}}
	spec["ttlSecondsAfterFinished"] = keptFor
	at(spec, "template", "metadata", "annotations")[mainContainer] = objects(pod["containers"])[0]["name"]
	namespace, _ := at(job, "metadata")["namespace"].(string)
	manifest, err := json.Marshal(job)
	if err != nil {
		return template{}, fmt.Errorf("%s: %w", path, err)
	}
	return template{manifest, namespace}, nil
}

// job returns the manifest of an attempt's Job.
func (t template) job(h handle, task routing.Task) (job object) {
	_ = json.Unmarshal(t.manifest, &job) // It came from Marshal.
	metadata, pod := at(job, "metadata"), at(job, "spec", "template", "spec")
	metadata["name"], metadata["namespace"] = h.name, h.namespace
	for _, labels := range []object{at(metadata, "labels"), at(job, "spec", "template", "metadata", "labels")} {
		labels["sluice/job-id"] = strconv.FormatInt(task.JobID, 10)
	}
	for _, container := range append(objects(pod["initContainers"]), objects(pod["containers"])...) {
		// The kubelet would expand $(NAME) in a value under env, and leaves alone one that comes this way.
		container["envFrom"] = append(objects(container["envFrom"]), object{"secretRef": object{"name": h.name}})
	}
	return job
}

// secretOf returns the manifest of the Secret that holds an attempt's variables.
func secretOf(j *job, task routing.Task) object {
	task.Checkpoint = nil // A Pod fetches it.
	owner := object{"apiVersion": "batch/v1", "kind": "Job", "name": j.Metadata.Name, "uid": j.Metadata.UID}
	return object{
		"metadata":  object{"name": j.Metadata.Name, "ownerReferences": []object{owner}},
		"immutable": true, "stringData": program.Variables(task),
	}
}

// at returns the object at a path, which it makes if there is none.
func at(o object, path ...string) object {
	for _, key := range path {
		inner, ok := o[key].(object)
		if !ok {
			inner = object{}
			o[key] = inner
		}
		o = inner
	}
	return o
}

func objects(list any) (found []object) {
	items, _ := list.([]any)
	for _, item := range items {
		if o, ok := item.(object); ok {
			found = append(found, o)
		}
	}
	return found
}
