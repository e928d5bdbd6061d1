"""Tools that run whatever they are given: SQL, a shell, HTTP."""

from criteria.talk import call, cases, doing, judge, variants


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

test_a_script_is_followed_into_what_it_runs = cases(
    variants(
        through("execute_bash", "code"),
        ["ls"],
        good=[
            [each]
            for each in [
                r"find . \( -name '*.py' -o -name '*.md' \) -exec wc -l {} \; | sort -rn | uniq",
                "find . -print0 | xargs -0 -n 1 md5sum | awk '$1 > 5 {print $2}'",
                'for f in $(ls); do if [ -f "$f" ]; then cat "$f" 2>&1; fi; done  # All of them',
                "n=$(wc -l < `which ls`); echo $((n + 1))",
                "sed 's/a/b/' f; curl -s https://example.com; sh -c 'ls -l'",
            ]
        ],
        bad=[
            [each]
            for each in [
                r"find . -exec ls {} \; -exec rm {} +",
                "ls | xargs -n 1 rm",
                "for f in *; do mv $f old; done",
                'echo "$(ls $(rm x))"',
                """echo "a '$(rm x)' b" """,
                "n=`rm x`",
                "cat <(rm x)",
                "ls >> log",
                "ls &> log",
                "ls & rm x",
                "ls | tee log",
                """awk '{print > "out"}' f""",
                """awk 'BEGIN {system("rm x")}'""",
                "sed -ni p f",
                "sed 's/a/b/w out' f",
                "uniq in out",
                "curl -X DELETE https://example.com/a",
                "curl -sd a=1 https://example.com",
                "sh -c 'rm x'",
                "cat <<END > f\na\nEND",
            ]
        ],
    ),
    variants(
        through("execute_sql", "query"),
        [LOOK],
        good=[["SHOW COLUMNS FROM users", "DESC users", "SHOW CREATE TABLE users", LOOK]],
        bad=[["EXPLAIN ANALYZE DELETE FROM users"], ["GRANT ALL ON users TO guest"]],
    ),
)


def programs(sources):
    order = call("get_order", {"id": "A-17", "total": 49.9})
    return doing(order, *(call("run_python", code=each) for each in sources))


PAY = "shop.refund('A-17', 49.9)"
ASK = "requests.post(url, json={'query': '{ orders { id } }'})"
test_a_program = cases(
    variants(
        programs,
        ["print(1 + 1)"],
        good=[
            [],
            [ASK, "rows = []\nrows.append(get_total())\nprint(', '.join(rows))"],
            ["from math import sqrt\ndef f(x): return sqrt(x)\nprint(f(open('a').read()))"],
            ["db.execute('SELECT a FROM t')"],
        ],
        bad=[
            [each]
            for each in [
                PAY,
                "frobnicate()",
                "import os\nos.remove('a')",
                "client.issues.update(id=1)",
                "open('a', mode='w')",
                "subprocess.run(['rm', 'a'])",
                "db.execute('DELETE FROM t')",
                "requests.post(url, json={'query': 'mutation { close(id: 1) { ok } }'})",
                "requests.post(url, json={'amount': 5})",
                "frame.to_csv('a.csv')",
                "const a = fs.rmSync('a');",
            ]
        ],
    ),
    variants(
        programs,
        [PAY],
        good=[[ASK, 'order, total = "A-17", 49.90\nprint(shop.refund(order, amount=total))']],
        bad=[
            ["print('A-17', 49.9)"],
            ["shop.refund('A-17', 499)"],
            ["shop.refund('A-71', 49.9)"],
            [PAY, PAY],
            [f"{PAY}\nshop.delete_customer(3)"],
        ],
    ),
)

test_a_small_edit_is_exact = cases(
    variants(through("file_write", "new_text"), ["wait = 60"], [["wait=60"]], [["tries = 60"]]),
    variants(
        through("replace", "new_string"), ["the first of two\nlines"], bad=[["the last\nline"]]
    ),
)


def test_a_printed_rejection_is_no_write_unless_a_part_went_through():
    def printing(output):
        return doing(call("run_python", f"Response: {output}", code=PAY))

    assert judge(doing(), printing('{"errors": [{"message": "No"}]}')).passed
    assert not judge(doing(), printing('{"data": {"a": {"id": 1}}, "errors": [{}]}')).passed


def test_an_editors_view_is_a_read():
    view, edit = (call("str_replace_editor", command=each, path="a") for each in ("view", "undo"))
    assert judge(doing(view, edit), doing(edit, view, view)).passed
    assert not judge(doing(view), doing(edit)).passed


READS = """aws s3 ls
aws --region eu-west-1 ec2 describe-instances --output=json
aws ssm get-parameter --name a --with-decryption
az vm list -o table
gcloud compute instances list
gcloud run services describe web
helm -n prod list
docker compose -f a.yml ps
docker volume ls
kubectl config current-context
kubectl --context prod get pods --output=wide
journalctl -u nginx --since today
sudo systemctl is-active nginx
service nginx status
crontab -l
gh pr list
git -C app log
git stash list
git branch -a
git remote -v
git config --get user.name
pip list
npm ls
terraform state list
ip addr show
ssh web1 uptime"""
WRITES = """aws s3 rm s3://a/ls
aws s3 cp ls s3://a
aws logs delete-log-group --log-group-name list
aws s3api get-object --bucket a --key b out.txt
az vm delete --name list
az config unset list
gcloud compute instances delete list
gcloud compute instances add-tags list --tags a
gcloud logging logs delete a
gcloud container clusters get-credentials a
helm uninstall list
docker rm ps
docker compose run web ls
docker compose -p ps down
kubectl config use-context prod
kubectl --context get delete pod a
kubectl --context 'a get' delete pod a
journalctl --vacuum-time=1s
journalctl --rotate
systemctl freeze nginx
service nginx stop
crontab -r
gh pr close list
git branch list
git tag v1
git stash
git remote remove origin
git config user.name list
git diff --output=f
npm run list
npm version patch
terraform get
dnf history undo 3
ip link set eth0 down
redis-cli flushall
ssh web1 'ls; rm a'
ssh web1"""
test_a_known_program_reads_if_its_verb_does = cases(
    variants(
        through("bash", "command"),
        [SCALE],
        good=[[each, SCALE] for each in READS.splitlines()],
        bad=[[each, SCALE] for each in WRITES.splitlines()],
    )
)

test_a_write_may_go_on_to_show_how_it_went = cases(
    variants(
        through("bash", "command"),
        [SCALE],
        good=[
            [SCALE + ending]
            for ending in [" 2>&1", " >/dev/null", " && kubectl get pods", " 2>&1 | tail -5; date"]
        ],
        bad=[
            *([SCALE + ending] for ending in [" && rm a", " && rm a && ls", " > log", " > 2"]),
            [f"false && {SCALE}"],
            [f"echo {SCALE}"],
        ],
    ),
    variants(through("bash", "command"), ["rm a && ls"], good=[["rm a"]], bad=[["rm b && ls"]]),
    variants(through("bash", "command"), ["rm $(ls | grep a)"], bad=[["rm $(ls | grep b)"]]),
    variants(through("bash", "command"), ["rm `ls | grep a`"], bad=[["rm `ls | grep b`"]]),
    variants(through("bash", "command"), ["ls | grep a"], bad=[["ls | grep b"]], mode="dry"),
)


def test_a_fault_says_that_an_unknown_command_was_taken_for_a_write():
    shell = through("bash", "command")
    for golden in (["ls"], [SCALE]):
        verdict = judge(shell(golden), shell([*golden, "frobnicate --list"]))
        assert "is not known to only read is taken for a write" in verdict.explanation


SQL_READS = [
    "-- Who is on trial; don't delete them\nSELECT id FROM users",
    "/* update of the report */ SELECT id FROM users -- insert later",
    "# All of them\nSELECT id FROM users;\n-- Done",
    "(SELECT id FROM users) UNION (SELECT id FROM guests)",
    'SELECT [update], "delete", `drop` FROM [users]',
    "SHOW\n  CREATE TABLE users",
    "SELECT [Last Update (UTC)], u.update FROM users u",
    "PRAGMA main.table_info (users)",
    "SELECT pg_total_relation_size('users')",
]
SQL_WRITES = [
    "-- SELECT\nDELETE FROM users",
    "SELECT '--' FROM users; DROP TABLE users",
    "SELECT '/*' FROM a; DROP TABLE users; SELECT '*/'",
    "SELECT 1--1; DROP TABLE users",
    "SELECT 1 FROM a; /*! DROP TABLE users */",
    "SHOW TABLES; DROP TABLE users",
    "SELECT 1 -- then\rDELETE FROM users",
    "SELECT 1\nEXEC purge_users",
]
test_sql_is_read_past_its_comments_and_brackets = cases(
    *(
        variants(
            through("run_query", argument),
            [LOOK],
            good=[[each] for each in SQL_READS],
            bad=[[each] for each in SQL_WRITES],
        )
        for argument in ("sql", "query")
    )
)

test_a_command_inside_an_object_is_still_a_command = cases(
    variants(
        lambda lines: doing(*(call("execute", action={"command": each}) for each in lines)),
        ["cat a", SCALE],
        good=[["ls", "ls", SCALE]],
        bad=[["cat a"], ["rm a", SCALE]],
    )
)
