package pgtest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"sync"

	"github.com/sluice/sluice/internal/server/devdb"
)

// serverURL returns the server that the tests share.
var serverURL = sync.OnceValues(func() (string, error) {
	given := os.Getenv("TEST_DATABASE_URL")
	if given == "" {
		return joinShared()
	}
	if u, err := url.Parse(given); err != nil || u.Scheme != "postgres" && u.Scheme != "postgresql" {
		return "", errors.New("TEST_DATABASE_URL is not a URL: write it like postgres://user@host:5432/postgres")
	}
	return given, nil
})

// sharedSettings are for a server whose data nobody will miss.
var sharedSettings = map[string]string{"fsync": "off", "full_page_writes": "off", "jit": "off", "max_connections": "600"}

// thriftyMalloc has glibc take memory from the kernel in large pieces and keep it, which saves a short session a tenth of its time.
const thriftyMalloc = "GLIBC_TUNABLES=glibc.malloc.top_pad=4194304:glibc.malloc.mmap_threshold=16777216:glibc.malloc.trim_threshold=67108864"

// startShared starts a container if Docker can, and otherwise the embedded server, which it also returns.
func startShared(ctx context.Context, log io.Writer) (string, *devdb.Server, error) {
	address, err := startContainer(ctx)
	if err == nil {
		return address, nil, nil
	}
	if !errors.Is(err, errNoDocker) {
		fmt.Fprintf(log, "pgtest: using the embedded PostgreSQL, since Docker gave no container: %v\n", err)
	}
	server, err := devdb.Start(ctx, devdb.Options{Settings: sharedSettings, Env: []string{thriftyMalloc}})
	if err != nil {
		return "", nil, err
	}
	if err := cheapenPassword(server.URL()); err != nil {
		return "", nil, errors.Join(err, server.Close())
	}
	return server.URL(), server, nil
}
