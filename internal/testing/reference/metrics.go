package reference

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice/sluice/internal/server/telemetry"
)

func metricsPage(m *telemetry.Metrics) (string, error) {
	p := &page{}
	p.block("## Each node's own\n\nSum these over nodes. The usual `go_` and `process_` metrics stand beside them.")
	p.table(metricRows(p, m.Node), "Metric", "Labels", "Meaning")
	p.block("## The cluster's\n\nThese come from the database, and are the same on every node. Take their `max`, not their sum.")
	p.table(metricRows(p, m.Cluster), "Metric", "Labels", "Meaning")
	return p.done()
}

// A [prometheus.Desc] tells what it holds only as text.
var descText = regexp.MustCompile(`fqName: "(sluice_\w+)", help: ("(?:[^"\\]|\\.)*"), .*constLabels: \{(\w*).*\}, variableLabels: \{(.*)\}\}`)

func metricRows(p *page, collector prometheus.Collector) (rows [][]string) {
	descs := make(chan *prometheus.Desc)
	go func() {
		defer close(descs)
		collector.Describe(descs)
	}()
	for desc := range descs {
		if part := descText.FindStringSubmatch(desc.String()); part != nil {
			help, _ := strconv.Unquote(part[2])
			labels := strings.FieldsFunc(part[3]+","+part[4], func(r rune) bool { return r == ',' })
			rows = append(rows, []string{code(part[1]), oneOf(labels), p.described(part[1], help)})
		}
	}
	slices.SortFunc(rows, slices.Compare)
	return rows
}
