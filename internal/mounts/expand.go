package mounts

import (
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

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
