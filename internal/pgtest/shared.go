package pgtest

import (
	"errors"
	"net/url"
	"os"
	"sync"
)

var serverURL = sync.OnceValues(func() (*url.URL, error) {
	if given := os.Getenv("TEST_DATABASE_URL"); given != "" {
		return url.Parse(given)
	}
	return nil, errors.New("set TEST_DATABASE_URL")
})
