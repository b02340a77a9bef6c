package http_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	httpbackend "github.com/sluice/sluice/backend/http"
	"github.com/sluice/sluice/routing"
)

func Example() {
	worker := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Sluice-Outcome", "declined")
		w.Header().Set("Sluice-Reason", "more than 10 pages")
	}))
	backend, err := httpbackend.New(routing.External{BackendName: "reader"}, httpbackend.Config{URL: worker.URL})
	if err != nil {
		log.Fatal(err)
	}

	reply, err := backend.Execute(context.Background(), routing.None{}, routing.Task{Input: json.RawMessage(`{"pages": 12}`)})
	if err != nil {
		log.Fatal(err)
	}
	record := reply.(routing.Done).Outcome.Record()
	fmt.Println(record.Kind, record.Reason)
	worker.Close()
	// Output: declined more than 10 pages
}
