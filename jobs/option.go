package jobs

import "time"

// An Option sets a field of the [Request] that a [Kind] makes.
type Option func(*Request)

// WithTenant sets [Request.Tenant].
func WithTenant(tenant string) Option { return func(r *Request) { r.Tenant = tenant } }

// WithKey sets [Request.Key], which makes the request idempotent.
func WithKey(key string) Option { return func(r *Request) { r.Key = key } }

// WithRunAt sets [Request.RunAt], the earliest time to start.
func WithRunAt(t time.Time) Option { return func(r *Request) { r.RunAt = t } }

// WithStartBy sets [Request.StartBy], the latest time to start.
func WithStartBy(t time.Time) Option { return func(r *Request) { r.StartBy = t } }

// WithTimeout sets [Request.Timeout], in place of the worker's.
func WithTimeout(d time.Duration) Option { return func(r *Request) { r.Timeout = d } }

// WithLimit adds to [Request.Limits]: each attempt takes cost from what the named limit grants to key.
func WithLimit(name, key string, cost int) Option {
	return func(r *Request) { r.Limits = append(r.Limits, Limit{name, key, cost}) }
}

// WithTag adds to [Request.Tags].
func WithTag(name, value string) Option {
	return func(r *Request) { r.Tags = r.Tags.with(name, value) }
}

// WithPriority sets [Request.Priority], from 1, which goes first, to 4.
func WithPriority(priority int) Option { return func(r *Request) { r.Priority = priority } }

// WithGroupKey sets [Request.GroupKey].
func WithGroupKey(key string) Option { return func(r *Request) { r.GroupKey = key } }

// WithOrderKey sets [Request.OrderKey].
func WithOrderKey(key string) Option { return func(r *Request) { r.OrderKey = key } }

// WithAfter adds to [Request.After], the jobs that must succeed first.
func WithAfter(ids ...int64) Option { return func(r *Request) { r.After = append(r.After, ids...) } }

// WithAfterMode sets [Request.AfterMode].
func WithAfterMode(mode AfterMode) Option { return func(r *Request) { r.AfterMode = mode } }

// WithDebounce sets [Request.Debounce].
func WithDebounce(d Debounce) Option { return func(r *Request) { r.Debounce = d } }

// WithDetached sets [Request.Detached], so that a spawned child outlives its parent's cancel.
func WithDetached() Option { return func(r *Request) { r.Detached = true } }
