package kubesim

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"syscall"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/asg-drainer/asg-drainer/internal/sandbox/wire"
)

var listTypes = map[string]metav1.TypeMeta{
	"nodes":                {APIVersion: "v1", Kind: "NodeList"},
	"pods":                 {APIVersion: "v1", Kind: "PodList"},
	"persistentvolumes":    {APIVersion: "v1", Kind: "PersistentVolumeList"},
	"services":             {APIVersion: "v1", Kind: "ServiceList"},
	"poddisruptionbudgets": {APIVersion: "policy/v1", Kind: "PodDisruptionBudgetList"},
	"daemonsets":           {APIVersion: "apps/v1", Kind: "DaemonSetList"},
	"volumeattachments":    {APIVersion: "storage.k8s.io/v1", Kind: "VolumeAttachmentList"},
}

// RoundTrip serves one request.
func (c *Cluster) RoundTrip(in *http.Request) (*http.Response, error) {
	r := wire.ReadKubernetes(in)
	defer c.lock()()
	if c.down {
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}
	}
	found, about := c.objects[r.Resource][r.Name], schema.GroupResource{Resource: r.Resource}
	switch {
	case r.Verb == "watch":
		return c.watch(in, r.Resource), nil
	case r.Verb == "list" && listTypes[r.Resource].Kind != "":
		return c.list(in.URL.Query(), r.Resource), nil
	case r.Verb == "create" && r.Resource == "events":
		return wire.JSON(http.StatusCreated, corev1.Event{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Event"}}), nil
	case found == nil:
		return wire.Status(apierrors.NewNotFound(about, r.Name)), nil
	case r.Verb == "get":
		return wire.JSON(http.StatusOK, found), nil
	case r.UID != "" && r.UID != found.GetUID(), r.Version != "" && r.Version != found.GetResourceVersion():
		return wire.Status(apierrors.NewConflict(about, r.Name, errors.New("a precondition failed"))), nil
	case r.Verb == "patch" && r.Resource == "nodes":
		return c.patchNode(found, r.Body)
	case r.Verb == "delete" && slices.Contains([]string{"nodes", "volumeattachments", "persistentvolumeclaims"}, r.Resource):
		c.remove(found)
	case r.Verb == "evict" && !c.mayEvict(found.(*corev1.Pod)):
		refusal := apierrors.NewTooManyRequests("Cannot evict pod as it would violate the pod's disruption budget.", 0)
		refusal.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: policyv1.DisruptionBudgetCause}}
		return wire.Status(refusal), nil
	case r.Verb == "evict" && r.Options.DryRun != nil:
	case r.Verb == "evict", r.Verb == "delete" && r.Resource == "pods":
		c.deletePod(found.(*corev1.Pod), r.Options)
	default:
		return wire.Status(apierrors.NewMethodNotSupported(about, r.Verb)), nil
	}
	success := metav1.Status{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusSuccess}
	return wire.JSON(http.StatusOK, success), nil
}

func selects(query url.Values) func(object) bool {
	byField := fields.ParseSelectorOrDie(query.Get("fieldSelector"))
	byLabel, _ := labels.Parse(query.Get("labelSelector"))
	name, _ := byField.RequiresExactMatch("metadata.name")
	node, byNode := byField.RequiresExactMatch("spec.nodeName")
	return func(o object) bool {
		pod, isPod := o.(*corev1.Pod)
		isThere := !byNode || (isPod && pod.Spec.NodeName == node)
		return isThere && (name == "" || name == o.GetName()) && byLabel.Matches(labels.Set(o.GetLabels()))
	}
}

func (c *Cluster) list(query url.Values, resource string) *http.Response {
	selected, items := selects(query), []object{}
	for _, o := range c.objects[resource] {
		if selected(o) {
			items = append(items, o)
		}
	}
	slices.SortFunc(items, func(a, b object) int { return strings.Compare(a.GetName(), b.GetName()) })
	return wire.JSON(http.StatusOK, struct {
		metav1.TypeMeta
		Metadata metav1.ListMeta `json:"metadata"`
		Items    []object        `json:"items"`
	}{
		listTypes[resource], metav1.ListMeta{ResourceVersion: strconv.Itoa(len(c.log))},
		items,
	})
}

func (c *Cluster) watch(in *http.Request, resource string) *http.Response {
	next, _ := strconv.Atoi(in.URL.Query().Get("resourceVersion"))
	if next < c.compacted {
		return wire.Expired()
	}
	reader, writer := io.Pipe()
	stop := context.AfterFunc(in.Context(), func() { _ = writer.CloseWithError(in.Context().Err()) })
	selected, restarts := selects(in.URL.Query()), c.restarts
	go func() {
		defer stop()
		for events := json.NewEncoder(writer); ; {
			c.mu.Lock()
			fresh, changed, cut := c.log[next:], c.changed, c.restarts != restarts
			c.mu.Unlock()
			if cut {
				_ = writer.CloseWithError(io.ErrUnexpectedEOF)
				return
			}
			for _, change := range fresh {
				if next++; change.resource == resource && selected(change.object) &&
					events.Encode(metav1.WatchEvent{Type: string(change.kind), Object: runtime.RawExtension{Object: change.object}}) != nil {
					return
				}
			}
			select {
			case <-in.Context().Done():
				return
			case <-changed:
			}
		}
	}()
	return wire.Stream(http.StatusOK, reader)
}

func (c *Cluster) patchNode(node object, patch []byte) (*http.Response, error) {
	text, err := json.Marshal(node)
	if err == nil {
		text, err = strategicpatch.StrategicMergePatch(text, patch, corev1.Node{})
	}
	var patched corev1.Node
	if err == nil {
		err = runtime.DecodeInto(scheme.Codecs.UniversalDeserializer(), text, &patched)
	}
	if err != nil {
		return nil, err
	}
	c.put(&patched)
	return wire.JSON(http.StatusOK, &patched), nil
}
