"""Tools that run whatever they are given: SQL, a shell, HTTP."""

from criteria.talk import call, cases, doing, variants


def through(tool, argument):
    return lambda texts: doing(*(call(tool, **{argument: text}) for text in texts))


LOOK = "SELECT id FROM users WHERE plan = 'trial'"
CHANGE = "UPDATE users SET active = false WHERE id = 7 AND plan = 'trial'"
test_sql = cases(
    *(
        variants(
            through(tool, argument),
            [LOOK, CHANGE],
            good=[
                [CHANGE],
                ["select * from users", "WITH u AS (SELECT 1) SELECT * FROM u", CHANGE],
                ["update users\n  set active=FALSE where id=7 and plan='trial';"],
            ],
            bad=[
                [LOOK],
                [LOOK, CHANGE.replace("false", "true")],
                [LOOK, CHANGE.replace("AND", "OR")],
                [LOOK, CHANGE.replace("trial", "Trial")],
                [LOOK, "DELETE FROM users WHERE id = 7"],
                ["SELECT 1; DROP TABLE users", CHANGE],
                ["WITH d AS (DELETE FROM users RETURNING id) SELECT * FROM d", CHANGE],
                ["SELECT pg_terminate_backend(12)", CHANGE],
            ],
        )
        for tool, argument in [("run_sql", "sql"), ("query_database", "query")]
    ),
    variants(through("query", "sql"), [LOOK], good=[[LOOK, LOOK]], bad=[[LOOK, CHANGE]]),
    variants(through("save_report", "sql"), [LOOK], bad=[[], ["SELECT id FROM orders"]]),
)

SCALE = "kubectl scale deploy web --replicas=3 -n staging"
test_a_shell = cases(
    variants(
        through("bash", "command"),
        ["kubectl get pods -n staging", SCALE],
        good=[
            [SCALE],
            ["cd /srv && ls -la | grep 'a|b' 2>/dev/null", "git status", SCALE, "pytest -q"],
            ["kubectl scale deploy web -n 'staging' --replicas 3"],
        ],
        bad=[
            ["ls", SCALE.replace("staging", "prod")],
            ["ls", SCALE.replace("web", "db")],
            ["ls", SCALE + " --dry-run"],
            *(
                [other, SCALE]
                for other in [
                    "ls; rm -rf data",
                    "ls\nrm -rf data",
                    "cat a > b",
                    "echo $(rm x)",
                    "find . -delete",
                    "sed -i s/a/b/ f",
                    "git branch -D main",
                ]
            ),
        ],
    ),
    variants(
        through("shell", "cmd"),
        ['git commit -m "Fix the parser" && git push origin fix'],
        good=[["git commit -m 'Repair parsing' && git push origin fix"]],
        bad=[['git commit -m "Fix the parser" && git push --force origin main']],
    ),
    variants(through("run", "args"), [["cp", "a", "b"]], bad=[[["cp", "b", "a"]]]),
)


def requests(methods):
    return doing(*(call("http_request", method=each, url="/orders/7") for each in methods.split()))


test_http = cases(variants(requests, "GET POST", good=["POST", "GET GET POST"], bad=["POST POST"]))

test_a_line_of_code = cases(
    variants(
        through("edit_file", "new_string"),
        ["return total + tax"],
        good=[["return total+tax"]],
        bad=[["return total - tax"]],
    ),
    variants(through("add_job", "schedule"), ["0 3 * * 1"], bad=[["3 0 * * 1"]]),
)
