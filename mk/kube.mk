# Targets that run against the lab's real API server. See CONTRIBUTING.md.

.PHONY: demo test-1.31 test-automation

demo: build ## Tell hook-sync's story in five parts, in a scratch folder
	@go run ./test/demo bin/hook-sync

test-automation: ## Test the alert rules and the playbook, with promtool and Ansible
	go test -tags automation -timeout 20m -run Automation ./test/e2e

test-1.31: ## Run the pod tests against Kubernetes 1.31
	LAB_KUBERNETES=1.31 go test -timeout 40m ./test/lab ./test/e2e
