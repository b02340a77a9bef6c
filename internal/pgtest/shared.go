package pgtest

import (
	"context"
	"crypto/rand"
	"errors"
	"net/url"
	"os"
	"sync"
	"time"

	docker "github.com/moby/moby/client"
	"github.com/testcontainers/testcontainers-go"
	"github.com/testcontainers/testcontainers-go/wait"

	"github.com/sluice/sluice/internal/devdb"
)

// embedded holds the process's own server, which would stop if it were collected.
var embedded *devdb.Server

// serverURL returns the server that this process's tests share.
var serverURL = sync.OnceValues(func() (string, error) {
	if given := os.Getenv("TEST_DATABASE_URL"); given != "" {
		if u, err := url.Parse(given); err != nil || u.Scheme != "postgres" && u.Scheme != "postgresql" {
			return "", errors.New("TEST_DATABASE_URL is not a URL: write it like postgres://user@host:5432/postgres")
		}
		return given, nil
	}
	ctx := context.Background()
	if dockerAnswers(ctx) {
		return startContainer(ctx)
	}
	var err error
	if embedded, err = devdb.Start(ctx, devdb.Options{}); err != nil {
		return "", err
	}
	return embedded.URL(), nil
})

func dockerAnswers(ctx context.Context) bool {
	client, err := docker.New(docker.FromEnv)
	if err != nil {
		return false
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	_, err = client.Ping(ctx, docker.PingOptions{})
	return err == nil
}

// startContainer leaves the container to Testcontainers' reaper, which removes
// it once the tests have ended. The image is of the oldest version supported,
// which any [Program] can read.
func startContainer(ctx context.Context) (string, error) {
	password := rand.Text()
	container, err := testcontainers.Run(ctx, "postgres:15-alpine",
		testcontainers.WithEnv(map[string]string{"POSTGRES_PASSWORD": password}),
		testcontainers.WithCmd("postgres", "-c", "fsync=off", "-c", "max_connections=300"),
		testcontainers.WithExposedPorts("5432/tcp"),
		// The image starts the server twice, the first time to set it up.
		testcontainers.WithWaitStrategy(wait.ForLog("ready to accept connections").WithOccurrence(2), wait.ForListeningPort("5432/tcp")))
	if err != nil {
		return "", err
	}
	address, err := container.PortEndpoint(ctx, "5432/tcp", "")
	return "postgres://postgres:" + password + "@" + address + "/postgres?sslmode=disable", err
}
