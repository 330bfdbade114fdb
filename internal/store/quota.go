package store

import (
	"context"
	"time"
)

// Quota is the account's Lambda concurrency, as last known.
type Quota struct {
	Concurrency int       `json:"concurrency"`
	AskedAt     time.Time `json:"askedAt"`
}

var quotaKey = key{"quota", "lambda"}

// Quota is zero until a drain has needed it.
func (t *Table) Quota(ctx context.Context) (Quota, error) { return read[Quota](ctx, t, quotaKey) }

// UpdateQuota changes it atomically, and returns it as it then is.
func (t *Table) UpdateQuota(ctx context.Context, change func(*Quota)) (Quota, error) {
	return update(ctx, t, quotaKey, func(quota *Quota) error {
		change(quota)
		return nil
	})
}
