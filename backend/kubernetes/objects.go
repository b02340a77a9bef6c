package kubernetes

import (
	"slices"
	"strings"
)

// disrupted is the condition of a Pod that is evicted or preempted, or whose machine has gone.
const disrupted = "DisruptionTarget"

// mainContainer is the annotation that names the template's first container, before which a webhook may put others.
const mainContainer = "sluice/container"

type metadata struct {
	Name, UID   string
	Annotations map[string]string
}

// cause is how Kubernetes says why.
type cause struct{ Reason, Message string }

func (c cause) String() string { return strings.Trim(c.Reason+": "+c.Message, ": ") }

type conditions []struct {
	Type, Status string
	cause
}

// find returns the cause of a condition that has a status, or nil.
func (list conditions) find(kind, status string) *cause {
	for _, c := range list {
		if c.Type == kind && c.Status == status {
			return &c.cause
		}
	}
	return nil
}

type job struct {
	Metadata metadata
	Status   struct {
		Conditions conditions
		Active     int
	}
}

type pod struct {
	Metadata metadata
	Status   struct {
		cause
		Phase                                    string
		Conditions                               conditions
		InitContainerStatuses, ContainerStatuses []container
	}
}

type container struct {
	Name, Image string
	State       struct {
		Waiting    *cause
		Running    *struct{}
		Terminated *struct {
			cause
			ExitCode int
		}
	}
}

func (p *pod) containers() []container {
	return slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses)
}

// messageRoom is the length to which the kubelet cuts a termination message: 4 KiB, or a container's share of 12.
func (p *pod) messageRoom() int { return min(4<<10, 12<<10/len(p.containers())) }

// main returns the container whose end is the attempt's: the template's first, or an init container that kept it from starting.
func (p *pod) main() (main container) {
	for _, c := range p.Status.ContainerStatuses {
		if c.Name == p.Metadata.Annotations[mainContainer] {
			main = c
		}
	}
	if p.Status.Phase == "Failed" && main.State.Terminated == nil {
		for _, c := range p.Status.InitContainerStatuses {
			if c.State.Terminated != nil && c.State.Terminated.ExitCode != 0 {
				main = c
			}
		}
	}
	return main
}
