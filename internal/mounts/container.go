package mounts

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Container is what the API server says about one container of a pod.
type Container struct {
	Namespace, Pod, Name string
	UID                  types.UID
	Running              bool
	// ID is the runtime's, without a prefix such as "containerd://".
	ID     string
	Mounts []Mount

	// kubeletUID is the pod's UID on the node. For a static pod it is not UID.
	kubeletUID      string
	terminationPath string
}

// Mount is a container's mount of a hostPath volume.
type Mount struct {
	// Volume is the volume's hostPath. SubPath is empty if all of it is mounted.
	Volume, SubPath string
	MountPath       string

	volumeType corev1.HostPathType
	// origin says how far SubPath can be trusted.
	origin origin
}

// Path is the path on the host that the mount names.
func (m Mount) Path() string { return path.Join(m.Volume, m.SubPath) }

// ContainersOf returns a pod's init containers and containers, with their hostPath
// mounts. One more, with no name, has the hostPath volumes that none of them mounts.
func ContainersOf(pod *corev1.Pod) []Container {
	specs := slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers)
	var unnamed corev1.Container
	for _, volume := range pod.Spec.Volumes {
		mountsIt := func(c corev1.Container) bool {
			return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume.Name })
		}
		if volume.HostPath != nil && !slices.ContainsFunc(specs, mountsIt) {
			unnamed.VolumeMounts = append(unnamed.VolumeMounts, corev1.VolumeMount{Name: volume.Name})
		}
	}
	if unnamed.VolumeMounts != nil {
		specs = append(specs, unnamed)
	}
	var containers []Container
	for _, spec := range specs {
		c := Container{
			Namespace: pod.Namespace, Pod: pod.Name, Name: spec.Name, UID: pod.UID,
			Mounts:          hostPathMounts(pod, &spec),
			kubeletUID:      kubeletUID(pod),
			terminationPath: path.Join("/", cmp.Or(spec.TerminationMessagePath, corev1.TerminationMessagePathDefault)),
		}
		for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			if status.Name == spec.Name {
				_, c.ID, _ = strings.Cut(status.ContainerID, "://")
				c.Running = status.State.Running != nil
			}
		}
		containers = append(containers, c)
	}
	return containers
}

func kubeletUID(pod *corev1.Pod) string {
	return cmp.Or(pod.Annotations[corev1.MirrorPodAnnotationKey], string(pod.UID))
}

func hostPathMounts(pod *corev1.Pod, container *corev1.Container) []Mount {
	var mounts []Mount
	for _, spec := range container.VolumeMounts {
		i := slices.IndexFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == spec.Name })
		if i < 0 || pod.Spec.Volumes[i].HostPath == nil {
			continue
		}
		volume := pod.Spec.Volumes[i].HostPath
		m := Mount{Volume: path.Clean(volume.Path), SubPath: spec.SubPath, MountPath: path.Join("/", spec.MountPath)}
		if volume.Type != nil {
			m.volumeType = *volume.Type
		}
		if spec.SubPathExpr != "" {
			expanded := expand(spec.SubPathExpr, variablesOf(pod, container))
			m.SubPath, m.origin = expanded.text, expanded.origin
		}
		mounts = append(mounts, m)
	}
	return mounts
}

// origin says where a variable's value comes from. The later ones are less certain.
type origin int

const (
	// fixed values are the same as when the container started.
	fixed origin = iota
	// editable values come from a label or an annotation, which may have changed since.
	editable
	// elsewhere means that the pod does not hold the value, as with a ConfigMap's.
	elsewhere
)

type value struct {
	text   string
	origin origin
}

// reference matches $(NAME), and $$, which stands for one dollar sign.
var reference = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

// expand replaces references as the kubelet does. One that cannot be replaced stays as it is.
func expand(text string, variables map[string]value) value {
	var result value
	result.text = reference.ReplaceAllStringFunc(text, func(match string) string {
		if match == "$$" {
			return "$"
		}
		variable, defined := variables[match[len("$("):len(match)-1]]
		if !defined || variable.origin == elsewhere {
			result.origin = elsewhere
			return match
		}
		result.origin = max(result.origin, variable.origin)
		return variable.text
	})
	return result
}

// variablesOf leaves envFrom out. It cannot override a variable of env.
func variablesOf(pod *corev1.Pod, container *corev1.Container) map[string]value {
	variables := map[string]value{}
	for _, variable := range container.Env {
		switch source := variable.ValueFrom; {
		case source == nil:
			variables[variable.Name] = expand(variable.Value, variables)
		case source.FieldRef != nil:
			variables[variable.Name] = fieldOf(pod, source.FieldRef.FieldPath)
		default:
			variables[variable.Name] = value{origin: elsewhere}
		}
	}
	return variables
}

func fieldOf(pod *corev1.Pod, fieldPath string) value {
	field, key, _ := strings.Cut(strings.TrimSuffix(fieldPath, "']"), "['")
	v := map[string]value{
		"metadata.name":           {pod.Name, fixed},
		"metadata.namespace":      {pod.Namespace, fixed},
		"metadata.uid":            {kubeletUID(pod), fixed},
		"spec.nodeName":           {pod.Spec.NodeName, fixed},
		"spec.serviceAccountName": {pod.Spec.ServiceAccountName, fixed},
		"metadata.labels":         {pod.Labels[key], editable},
		"metadata.annotations":    {pod.Annotations[key], editable},
		"status.hostIP":           {pod.Status.HostIP, editable},
		"status.podIP":            {pod.Status.PodIP, editable},
	}[field]
	if v.text == "" {
		return value{origin: elsewhere}
	}
	return v
}
