// Package chart tests the Helm chart and the KEDA example. The chart's tests have the build tag kubernetes.
package chart
