// Package recovery decides what becomes of the work that a death or a lost reply has left behind.
//
// Any live node recovers for any dead one. It records each attempt that was under
// way as interrupted, and puts a ticket in the queue of the worker that had it.
// Whoever claims that ticket gives the event to the one backend that it names,
// through its Recover method. With that owner absent, the job waits.
//
// [Decide] says where such an attempt goes. A node does all of this by itself, and reports it as a [Status].
package recovery

// Status says how a node's start-up recovery stands. A node takes new work whatever it says.
type Status string

const (
	// Pending means that interrupted attempts may remain to be found.
	Pending Status = "pending"
	// Completed means that all that were there at start-up have been passed to their owners' queues.
	Completed Status = "completed"
	// Failed means that the database refuses the search. It is tried again, and the log has the cause.
	Failed Status = "failed"
)
